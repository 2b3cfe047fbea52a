"""The actions of `gputui jobs`, whose words cannot be the name of a job."""

JOB_ACTIONS = ("list", "show", "log", "wait", "stop", "retry", "first", "pause", "resume", "remove")

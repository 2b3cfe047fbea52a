"""Hiding cards: from what gputui starts, or from the whole machine."""

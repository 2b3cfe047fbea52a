"""Facts from the kernel and the drivers. Nothing here knows about screens or stored state."""

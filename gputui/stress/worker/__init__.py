"""What runs beside the card. Only worker processes import this: it loads OpenCL."""

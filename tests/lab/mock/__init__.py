"""The hardware that mocklab stands in for."""

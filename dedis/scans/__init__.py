"""Image files, their geometry and their checks. `prepare` makes of them what the methods take."""

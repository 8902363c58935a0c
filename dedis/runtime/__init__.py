"""Outputs, sheets, stored files, checkpoints and parallel work. Nothing here knows of scans."""

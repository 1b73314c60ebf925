"""The short-lived credentials of a phase: the files and variables that providers look for, kept fresh."""

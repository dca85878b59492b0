"""From a summary to a solution. Tables, groups and windows are all solved here."""

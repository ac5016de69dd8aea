"""From a reference function to a program. Only a process that may run the user's code imports the front ends."""

"""What lets an interrupted run carry on."""

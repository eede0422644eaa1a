"""What going from one state to another does."""

"""What follows a decision: its case, its verdict, drift, and the way back to training."""

"""What each node loses to its slowest GPU, and which GPUs to give a job that needs only some of them."""

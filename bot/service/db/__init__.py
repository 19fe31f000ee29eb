"""What the service stores: its tables and its durable queues."""

"""What blocks are made of. Import the public names from `blockhost`."""

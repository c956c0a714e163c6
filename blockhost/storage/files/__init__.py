"""Stored files, on disk or in S3. Everything here blocks, so the front calls it in threads."""

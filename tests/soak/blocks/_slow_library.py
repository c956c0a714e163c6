"""Stands for a large library, whose import holds the importing thread for a while."""

import time

time.sleep(0.3)

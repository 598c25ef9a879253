"""Mosquito imaging experiments on Lightning."""

from mozzie.environment import keep_libraries_offline

keep_libraries_offline()

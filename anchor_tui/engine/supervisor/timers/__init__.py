"""Systemd units and cron lines that start workers or the supervisor unattended."""

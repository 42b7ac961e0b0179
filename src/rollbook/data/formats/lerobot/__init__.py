"""LeRobot v3.0: parquet tables and mp4 videos."""

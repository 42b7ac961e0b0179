"""LeRobot v2.1 as openpi's converters write it. The format `lerobot` reads it."""

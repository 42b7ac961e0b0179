"""Datasets: their formats, checks, transforms, replay buffers and loader. No simulator."""

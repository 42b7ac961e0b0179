"""YARR's replay folders, as RVT, PerAct and SAM2Act write them."""

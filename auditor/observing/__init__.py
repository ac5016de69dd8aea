"""Judging what an unchanged test or model computes, by recording its calls and tracing those as references."""

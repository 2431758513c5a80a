"""The loops that are compiled once per SIMD level, into <level>_<lane type> folders beside this file."""

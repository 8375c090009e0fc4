//! Meters and cards that are less kind than a first-order lag with white noise.

trials![];

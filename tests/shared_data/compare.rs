//! Comparisons of real runs.

trials![];

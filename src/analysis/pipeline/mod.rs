//! From a capture to its results. This and `certify` are the only parts of analysis that open one.

pub mod analyze;
pub mod circuit;
pub mod corrected;
pub mod counters;
pub mod info;
mod kernel_details;
pub mod measure;
pub mod placing;
pub mod summarize;

//! Power models: from counters, and from a kernel's source. `docs/models.md` has their methods.

mod auto;
mod clean;
mod data;
mod errors;
mod file;
mod fitted;
mod forest;
mod least_squares;
mod linear;
mod network;
pub mod online;
pub mod select;
pub mod source;
pub mod tables;
mod term;
#[cfg(test)]
mod tests;
mod train;

pub use clean::prepare;
pub use data::{Data, Input, Role, Row, is_like};
pub use errors::{Errors, Scored, WorkloadErrors, by_workload, reference_u95_pct, scored};
pub use file::{Model, Part, Validation};
pub use fitted::{Fitted, mape_of_constant_pct, mape_of_mlr_pct};
pub use linear::{Linear, Statistics};
pub use term::Predictor;
pub use train::{Family, Recipe, Trained, held_out, predict_folds, shuffled, train};

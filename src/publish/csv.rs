//! Results as CSV files.

use std::path::Path;

pub(super) use super::schema::Entry;
use crate::analysis::pipeline::analyze::Analysis;
use crate::analysis::pipeline::summarize::Summary;
use crate::signal::Result;

impl Analysis {
    /// Writes a row per kernel. An existing file is an error unless `force` is set.
    pub fn write_kernels_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        let text = self.kernel_table(&self.all_kernels()).to_csv();
        self.inputs.write_output(path.as_ref(), text.as_bytes(), force)
    }

    /// Writes a row per call. An existing file is an error unless `force` is set.
    pub fn write_calls_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        self.inputs.write_output(path.as_ref(), self.call_table().to_csv().as_bytes(), force)
    }
}

impl Summary {
    /// A row for each total and channel, and for each region or kernel on each of its channels.
    pub fn to_csv(&self) -> String {
        self.table(|_| true).to_csv()
    }

    /// Writes [`to_csv`](Self::to_csv). An existing file is an error unless `force` is set.
    pub fn write_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        self.inputs.write_output(path.as_ref(), self.to_csv().as_bytes(), force)
    }
}

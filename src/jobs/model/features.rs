use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Predictions;
use crate::formats::{Cell, file_name, to_csv};
use crate::model::source::{self, Launch, SourceFeatures};
use crate::model::{Data, Model, Row};
use crate::signal::strict_toml::Document;
use crate::signal::{Code, Control, Diagnostic, Diagnostics, Error, Result};
use crate::store::{ChangeLock, write_file};
use crate::target::cuda::toolchain;

/// In place of a file: the built-in kernels.
const SUITE: &str = "suite";

/// Which kernel [`features`] describes, and for what launch.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Features {
    /// A `.ptx` or `.cu` file, or `suite` for the built-in kernels.
    pub source: PathBuf,
    /// Its plain or mangled name; needed where the file has several.
    pub kernel: Option<String>,
    /// Such as `sm_86`.
    pub architecture: String,
    /// In a block.
    pub threads: u32,
    /// For each thread; by default from `ptxas`.
    pub registers: Option<u32>,
    /// For each block, as the launch asks.
    pub dynamic_shared_bytes: u32,
    /// The size of the kernel's buffers.
    pub buffer_bytes: Option<u64>,
    /// That of the card's memory.
    pub memory_bytes: Option<u64>,
    /// The trip counts that the PTX does not show, in order; one stands for all.
    pub loops: Vec<u64>,
    /// A model of the features, for a predicted power.
    pub model: Option<PathBuf>,
    /// A table to which a row is added, for [`model_table`](super::model_table()).
    pub csv: Option<PathBuf>,
    /// That row's name; by default the kernel's.
    pub workload: Option<String>,
}

impl Features {
    /// Of the file's only kernel.
    pub fn new(source: impl Into<PathBuf>, architecture: impl Into<String>, threads: u32) -> Self {
        Self {
            source: source.into(),
            architecture: architecture.into(),
            threads,
            ..Self::default()
        }
    }
}

/// A kernel's features, and what a model makes of them.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct KernelFeatures {
    /// With the reasons for caution.
    #[serde(flatten)]
    pub features: SourceFeatures,
    /// The model's, if one was given.
    pub power_w: Option<f64>,
    /// Its 95% interval's half-width, inside the model's training range.
    pub u95_w: Option<f64>,
    /// The model's mean error on kernels that it had not seen.
    pub mape_held_out_pct: Option<f64>,
    /// Whether the model is of simulated data.
    pub simulated: bool,
}

fn columns(it: &SourceFeatures) -> [(&'static str, Option<f64>); 5] {
    [
        ("occupancy", it.occupancy),
        ("register_utilisation", it.register_utilisation),
        ("shared_utilisation", it.shared_utilisation),
        ("global_utilisation", it.global_utilisation),
        ("compute_to_memory", it.compute_to_memory),
    ]
}

fn predict(path: &Path, features: &SourceFeatures) -> Result<Predictions> {
    let model = Model::parse(&Document::read(path)?)?;
    let value = |(input, is_used): (&crate::model::Input, bool)| match columns(features)
        .iter()
        .find(|it| it.0 == input.name)
    {
        _ if !is_used => Ok(f64::NAN),
        Some((_, Some(value))) => Ok(*value),
        Some(_) => Err(Error::input(
            format!("the model needs `{}`, and {}", input.name, features.warnings.join("; ")),
            "give what it lacks",
        )),
        None => Err(Error::input(
            format!("the model needs `{}`, which is no feature of the source", input.name),
            "fit one on a table from `model table --features`",
        )),
    };
    let values = model.inputs.iter().zip(model.used()).map(value).collect::<Result<_>>()?;
    let row = Row {
        line: 1,
        workload: 0,
        part: String::new(),
        values,
        power_w: f64::NAN,
        u95_w: f64::NAN,
        sensor_w: f64::NAN,
        time_s: f64::NAN,
        duration_s: f64::NAN,
    };
    Ok(Predictions::of(
        &model,
        &Data { workloads: vec![features.kernel.clone()], rows: vec![row], ..Data::default() },
        Diagnostics::default(),
    ))
}

fn append(path: &Path, workload: &str, features: &SourceFeatures) -> Result<()> {
    let cells = columns(features).map(|(name, value)| (name.to_owned(), Cell::Number(value)));
    let table =
        to_csv(
            [[&[("workload".to_owned(), Cell::Text(workload.to_owned()))], &cells[..]].concat()],
        );
    let (header, row) = table.split_once('\n').unwrap_or_default();
    if path.exists() && !path.is_file() {
        return write_file(path, table.as_bytes(), false);
    }
    let _unchanging = ChangeLock::on(path)?;
    let before = if path.exists() { Document::read(path)?.text } else { header.to_owned() };
    if before.lines().next() != Some(header) {
        return Err(Error::input(
            format!("{} is not a table of features", path.display()),
            "name a new file, or one that `features --csv` made",
        ));
    }
    write_file(path, format!("{}\n{row}", before.trim_end()).as_bytes(), true)
}

/// Gives a kernel's features from its source and a launch shape, without running anything.
pub fn features(request: &Features, control: &Control) -> Result<KernelFeatures> {
    let (architecture, path, wanted) = (
        source::parse_architecture(&request.architecture)?,
        &request.source,
        request.kernel.as_deref(),
    );
    control.proceed("compiling")?;
    let (ptx, entry) = if path == Path::new(SUITE) && !path.exists() {
        toolchain::suite_kernel(wanted.unwrap_or_default(), architecture)?
    } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cu")) {
        let function = wanted
            .ok_or_else(|| Error::input("a .cu file's kernel must be named", "add --kernel"))?;
        toolchain::compile(path, &Document::read(path)?.text, function, architecture)?
    } else {
        let ptx = Document::read(path)?.text;
        let entry = source::entry_name(&ptx, wanted).map_err(|error| error.at(file_name(path)))?;
        (ptx, entry)
    };
    let usage = request
        .registers
        .is_none()
        .then(|| toolchain::usage(&ptx, &entry, architecture))
        .transpose();
    let (usage, why_not) = usage.map_or_else(
        |error| (None, Some(Diagnostic::of_error(Code::FeaturesAssumed, &error))),
        |it| (it, None),
    );
    let launch = Launch {
        architecture,
        threads: request.threads,
        dynamic_shared_bytes: request.dynamic_shared_bytes,
        registers: request.registers.or(usage.map(|it| it.registers)),
        static_shared_bytes: usage.map(|it| it.shared_bytes),
        buffer_bytes: request.buffer_bytes,
        memory_bytes: request.memory_bytes,
        loops: request.loops.clone(),
    };
    let mut features = source::features(&ptx, &entry, &launch)?;
    features.diagnostics = why_not.into_iter().chain(features.diagnostics).collect();
    features.warnings = features.diagnostics.warnings();
    let predicted = request.model.as_deref().map(|path| predict(path, &features)).transpose()?;
    request.csv.iter().try_for_each(|path| {
        append(path, request.workload.as_deref().or(wanted).unwrap_or(&features.kernel), &features)
    })?;
    features.diagnostics.extend(predicted.iter().flat_map(|it| it.diagnostics.clone()));
    features.warnings = features.diagnostics.warnings();
    let predicted = predicted.as_ref();
    Ok(KernelFeatures {
        features,
        power_w: predicted.and_then(|it| it.power_w[0]),
        u95_w: predicted.and_then(|it| it.u95_w[0]),
        mape_held_out_pct: predicted.and_then(|it| it.mape_held_out_pct),
        simulated: predicted.is_some_and(|it| it.simulated),
    })
}

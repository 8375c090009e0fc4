//! Which device each lasting error of a run belongs to. Only the same device's errors cancel.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use serde_json::{Value, json};

use crate::analysis::energy::SENSOR;
use crate::analysis::pipeline::analyze::{Analyze, Choices};
use crate::analysis::pipeline::circuit::chosen_circuit;
use crate::signal::{Column, Diagnostics, Result, Source, Storage, Stream, is_drift, is_position};
use crate::store::{Attachment, Capture};

/// The columns of an imported log that prove which device it is of, and those that can only show
/// two devices to differ. A meter's log may use the last ones for something else.
const UUID_COLUMNS: [&str; 2] = ["uuid", "gpu_uuid"];
const LABEL_COLUMNS: [&str; 4] = ["serial", "gpu_serial", "pci.bus_id", "gpu_bus_id"];
const CARD_COLUMNS: [&str; 4] = ["name", "gpu_name", "index", "gpu"];

/// An error that keeps its value from one run to the next.
#[derive(Debug, Clone, Copy)]
pub struct Lasting {
    /// A hash of all that decides its value.
    pub identity: u64,
    /// Whether the capture leaves open which device it is of.
    pub is_assumed: bool,
}

/// The words of a device's errors that take another value in each run, besides its drift.
const PASSING_WORDS: [&str; 5] =
    ["noise", "quantisation", "stability", "change of the supply", "sensor's delay"];

/// Whose one stream's errors are.
struct Device {
    stream: String,
    identity: String,
    is_assumed: bool,
    /// Its stated errors with their channels' scales, by their names in a budget.
    calibration: Vec<(String, String)>,
}

/// Those of a capture.
pub struct Devices {
    streams: Vec<Device>,
    /// The beginning of the names of each circuit's errors, and the circuit.
    circuits: Vec<(String, String)>,
    /// The measured card, unless the user vouches for the devices.
    card: Option<String>,
}

/// The devices whose powers make up one energy.
pub struct Sum<'a> {
    all: &'a Devices,
    own: Vec<&'a Device>,
    /// Thousands of kernels have the same few errors.
    known: HashMap<String, Option<Lasting>>,
}

/// A budget names a device's error after its owner, as in `daq: gain`.
fn is_lasting(name: &str) -> bool {
    name.split_once(": ").is_some_and(|(_, source)| {
        !is_drift(source) && !PASSING_WORDS.iter().any(|words| source.contains(words))
    })
}

fn calibration(stream: &Stream) -> Vec<(String, String)> {
    let mut stated = Vec::new();
    for (place, channel) in stream.channels.iter().enumerate() {
        let scale = stream.segments.first().map(|segment| segment.scales[place].to_unit);
        for error in &channel.errors {
            let names = [error.key(&channel.name), error.key(SENSOR)].into_iter();
            let lasting = names.filter(|name| is_lasting(name));
            stated.extend(lasting.map(|name| (name, json!([error, scale]).to_string())));
        }
    }
    stated
}

/// An import names a stream's clock after its file.
fn is_imported(stream: &Stream) -> bool {
    let stem = Path::new(&stream.origin).file_stem().unwrap_or_default();
    stem.to_string_lossy().replace(':', "_") == stream.clock
}

/// What an imported log says of its device, and whether that leaves it open. The file's name says
/// nothing, since one meter writes many files.
fn logged_device(capture: &Capture, number: usize) -> Result<(Value, bool)> {
    let stream = &capture.contents().streams[number];
    let first = (capture.block_count(number) > 0).then(|| capture.read_block(number, 0));
    let columns = first.transpose()?.map(|block| block.columns).unwrap_or_default();
    let cell = |name: &str| {
        let channel = stream.channels.iter().position(|it| it.name.eq_ignore_ascii_case(name))?;
        match columns.get(channel)? {
            Column::Texts(texts) => texts.first().cloned(),
            Column::Numbers(numbers) => numbers.first().map(f64::to_string),
            Column::Integers(integers) => integers.first().map(i64::to_string),
            Column::Codes(_) => None,
        }
    };
    if let Some(uuid) = UUID_COLUMNS.into_iter().filter_map(cell).find(|it| it.contains('-')) {
        return Ok((json!(uuid), false));
    }
    let is_sensor = (0..stream.channels.len()).any(|channel| stream.sensor_kind(channel).is_some());
    let labels = LABEL_COLUMNS.into_iter().chain(CARD_COLUMNS.into_iter().filter(|_| is_sensor));
    let measured = stream.channels.iter().filter(|channel| channel.storage != Storage::Text);
    let headings = BTreeSet::from_iter(measured.map(|channel| (&channel.name, &channel.unit)));
    Ok((json!([headings, Vec::from_iter(labels.map(cell))]), true))
}

/// What tells a stream's device from others, and whether that leaves it open. Some meters have no
/// serial number, so an instrument is also known by the host that it measures.
fn device(capture: &Capture, number: usize) -> Result<(Value, bool)> {
    let stream = &capture.contents().streams[number];
    let host = capture.manifest().target.get("host");
    Ok(match &stream.sensor {
        Some(sensor) if sensor.device.is_some() => (json!(sensor.device), false),
        _ if is_imported(stream) => logged_device(capture, number)?,
        Some(sensor) => (json!([stream.origin, sensor.firmware, host]), host.is_none()),
        None => (json!([stream.origin, host]), false),
    })
}

/// What sets apart captures whose devices have like names: a virtual bench's seed, which draws its
/// errors, or the dataset, beyond which aliases say nothing.
fn namespace(capture: &Capture, request: &Analyze) -> Value {
    let manifest = capture.manifest();
    let is_local =
        Choices::of(request, capture).anonymous || (manifest.simulated && manifest.seed.is_none());
    let place = capture.root().canonicalize().ok().filter(|_| is_local).map(|root| {
        let dataset = root.parent().filter(|_| manifest.exported.is_some());
        dataset.unwrap_or(&root).display().to_string()
    });
    json!([manifest.seed, place])
}

impl Devices {
    /// With `are_same`, the user vouches for the devices, and only their calibration counts.
    pub fn of(capture: &Capture, request: &Analyze, are_same: bool) -> Result<Self> {
        let bench = capture.attachment(Attachment::Bench)?;
        let bench = bench.map(|text| text.parse::<toml::Table>()).transpose()?;
        let namespace = namespace(capture, request);
        let mut streams = Vec::new();
        for stream in &capture.contents().streams {
            // A certified sensor's corrected stream has lost the columns that name its card.
            let (device, is_open) = device(capture, capture.contents().find_stream(&stream.name)?)?;
            let wiring = bench.as_ref().filter(|_| stream.sensor.is_none());
            let identity = json!([namespace, device, wiring.and_then(|it| it.get("instruments"))]);
            streams.push(Device {
                stream: stream.name.clone(),
                identity: if are_same { String::new() } else { identity.to_string() },
                is_assumed: is_open && !are_same,
                calibration: calibration(stream),
            });
        }
        let circuit =
            chosen_circuit(request.circuit.as_deref(), capture, &mut Diagnostics::default())?;
        let mut circuits = Vec::new();
        for (rail, circuit) in circuit.iter().flat_map(|circuit| &circuit.rails) {
            let voltage = format!("{rail}.voltage");
            let names = circuit.voltage_errors.iter().map(|error| error.key(&voltage));
            let names = names.chain([format!("{voltage}: ")]);
            circuits.extend(names.map(|name| (name, json!(circuit).to_string())));
        }
        Ok(Self {
            streams,
            circuits,
            card: capture.manifest().device.clone().filter(|_| !are_same),
        })
    }

    pub fn sum_of<'a>(&self, streams: impl IntoIterator<Item = &'a str>) -> Sum<'_> {
        let streams = BTreeSet::from_iter(streams);
        let own = self.streams.iter().filter(|device| streams.contains(device.stream.as_str()));
        Sum { all: self, own: own.collect(), known: HashMap::new() }
    }
}

impl Sum<'_> {
    /// Of an error by its name in a budget; `None` if it is of this run alone.
    pub fn lasting(&mut self, name: &str) -> Option<Lasting> {
        if !self.known.contains_key(name) {
            self.known.insert(name.to_owned(), is_lasting(name).then(|| self.identify(name)));
        }
        self.known[name]
    }

    /// An error of several devices lasts only as long as all of them stay.
    fn identify(&self, name: &str) -> Lasting {
        let devices = BTreeSet::from_iter(self.own.iter().map(|device| &device.identity));
        let all = || self.own.iter().flat_map(|device| &device.calibration);
        // An allowance has no figure of its own, and goes with the whole calibration.
        let is_stated = all().any(|error| error.0 == name);
        let stated = all().filter(|error| !is_stated || error.0 == name).map(|error| &error.1);
        let circuits = self.all.circuits.iter().filter(|circuit| name.starts_with(&circuit.0));
        // Another card has other wires in the clamps.
        let card = self.all.card.as_ref().filter(|_| is_position(name));
        let mut hasher = DefaultHasher::new();
        (name, devices, BTreeSet::from_iter(stated), BTreeSet::from_iter(circuits), card)
            .hash(&mut hasher);
        Lasting { identity: hasher.finish(), is_assumed: self.own.iter().any(|it| it.is_assumed) }
    }
}

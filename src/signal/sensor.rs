//! What is known of a target's built-in sensors, and the channel names that code relies on.

use serde::{Deserialize, Serialize};

/// As nvidia-smi names them.
pub const POWER_INSTANT: &str = "power.draw.instant";
pub const SM_CLOCK: &str = "clocks.sm";
pub const GPU_TEMPERATURE: &str = "temperature.gpu";
/// The parameter of a command that sets the processors' frequency.
pub const CPU_MHZ: &str = "cpu_mhz";
/// NVML's bits, as a number.
pub const THROTTLE_REASONS: &str = "throttle_reasons";

/// The bits of [`THROTTLE_REASONS`] that slow a busy card. The others mean idling or a chosen
/// clock.
pub const THROTTLES: [(u64, &str); 6] = [
    (0x4, "power cap"),
    (0x8, "hardware slowdown"),
    (0x10, "sync boost"),
    (0x20, "software thermal slowdown"),
    (0x40, "hardware thermal slowdown"),
    (0x80, "power brake"),
];

/// A family of built-in sensors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SensorKind {
    /// NVIDIA's cards.
    Nvml,
    /// The machine's BMC, through `ipmitool`.
    Ipmi,
    /// The processors' energy counters.
    Rapl,
    /// Whatever else Linux has a driver for.
    Hwmon,
    /// The use of the processors and memory.
    Host,
}

impl SensorKind {
    pub(crate) const ALL: [Self; 5] = [Self::Nvml, Self::Ipmi, Self::Rapl, Self::Hwmon, Self::Host];

    /// As `--sensors` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvml => "nvml",
            Self::Ipmi => "ipmi",
            Self::Rapl => "rapl",
            Self::Hwmon => "hwmon",
            Self::Host => "host",
        }
    }
}

/// Whose a built-in sensor's stream is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SensorFacts {
    pub kind: SensorKind,
    /// A card's UUID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Whether it also sees other jobs' work.
    #[serde(default)]
    pub shared: bool,
    /// The version of a BMC's firmware, or of the BIOS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firmware: Option<String>,
}

/// The part of a machine whose power or energy a channel gives. Several may give the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    pub name: String,
    /// Why it is left out of its family's total, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_summed: Option<String>,
}

/// A process that NVML listed on a card.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CardProcess {
    /// Its id. In a container this is the host's.
    pub id: u32,
    /// The card's UUID.
    pub device: String,
    /// Whether it only draws, as a desktop does.
    pub graphics: bool,
    /// Whether the command started it.
    #[serde(rename = "own")]
    pub is_own: bool,
}

//! The programs that write a plain table, as their headings tell them apart.

use super::nvidia_smi;
use super::table::Traits;
use crate::signal::{Reading, units};

/// Fields that only amd-smi has. A script may call anything `power_usage`, in any unit.
const AMD_FIELDS: [&str; 8] = [
    "xcp",
    "gfx",
    "gfx_clk",
    "gfx_clock",
    "gfx_activity",
    "hotspot_temperature",
    "throttle_status",
    "power_management",
];
const AMD_POWERS: [&str; 4] =
    ["power_usage", "socket_power", "average_socket_power", "current_socket_power"];

fn windows_tool(headings: &[String]) -> Option<&'static str> {
    let has = |wanted: &dyn Fn(&str) -> bool| headings.iter().any(|heading| wanted(heading));
    let begins_with = |first: &[&str]| headings.iter().take(first.len()).eq(first);
    let is_of_pc = |it: &str| ["[Yes/No]", "[RPM]", "[MHz]"].iter().any(|end| it.ends_with(end));
    if has(&|it| it == "RDTSC") {
        Some("Intel Power Gadget")
    } else if has(&|it| it == "TimeInSeconds") {
        Some("FrameView")
    } else if begins_with(&["Date", "Time"]) && has(&is_of_pc) {
        Some("HWiNFO")
    } else {
        (begins_with(&["Date"]) && has(&|it| it.starts_with("GPU "))).then_some("GPU-Z")
    }
}

fn is_of_amd(headings: &[String]) -> bool {
    let has = |fields: &[&str]| headings.iter().any(|it| fields.contains(&it.as_str()));
    has(&["gpu"]) && has(&AMD_POWERS) && has(&AMD_FIELDS)
}

/// A field that its program always gives in watts.
pub fn with_known_unit(heading: &str, format: &str) -> String {
    let is_in_watts = match format {
        "amd-smi" => AMD_POWERS.contains(&heading),
        _ => heading.starts_with("power.draw") || heading.starts_with("DCGM_FI_DEV_POWER_USAGE"),
    };
    match is_in_watts && units::split_heading(heading).1.is_none() && !heading.contains([' ', '('])
    {
        true => format!("{heading} [W]"),
        false => heading.to_owned(),
    }
}

pub fn traits(headings: &[String]) -> Traits {
    let traits = if let Some(traits) = nvidia_smi::traits(headings) {
        traits
    } else if is_of_amd(headings) {
        Traits::of_gpus("amd-smi", nvidia_smi::WHOLE_SECONDS_PAUSE_NS)
    } else if let Some(format) = windows_tool(headings) {
        Traits {
            reading: Some(Reading::Held),
            is_loose: true,
            is_one_device: true,
            ..Traits::of_log(format)
        }
    } else {
        Traits::of("table")
    };
    Traits { has_remarks: true, ..traits }
}

//! A circuit's voltages beside the measured ones, in a form to draw.
#![allow(missing_docs)]

use std::path::Path;

use crate::analysis::circuit::{clean_block, measured_rails};
use crate::analysis::density::Density;
use crate::analysis::pipeline::circuit::{CircuitRail, CircuitReport};
use crate::analysis::power::{drops_in, estimated_v};
use crate::analysis::stats::spread;
use crate::calibration::RailCircuit;
use crate::signal::{Control, Result, Source, seconds_between};
use crate::store::Capture;

/// Blocks, spread over the capture, that the pictures are made from.
const BLOCKS: usize = 64;
const EXCERPT_POINTS: usize = 400;

#[derive(Debug, Clone)]
pub struct RailPicture {
    pub name: String,
    /// Those that the pictures hold.
    pub samples: usize,
    pub volts_by_amperes: Density,
    /// The circuit's line through it, with the other rails at their mean currents.
    pub line: [[f64; 2]; 2],
    pub observed_by_estimated: Density,
    /// The estimate less the observed voltage.
    pub residual_by_amperes: Density,
    /// From the block whose estimate varies most: seconds, observed and estimated volts.
    pub excerpt: Vec<[f64; 3]>,
}

fn swing_v(rows: &[[f64; 4]]) -> f64 {
    let estimates_v = || rows.iter().map(|row| row[3]);
    estimates_v().fold(f64::MIN, f64::max) - estimates_v().fold(f64::MAX, f64::min)
}

fn picture(
    capture: &Capture,
    stream: usize,
    (name, current, voltage): (&str, usize, usize),
    rail: &CircuitRail,
    control: &Control,
) -> Result<Option<RailPicture>> {
    let circuit =
        RailCircuit { resistances_ohm: rail.resistances_ohm.clone(), ..RailCircuit::default() };
    let drops = drops_in(&capture.contents().streams[stream], name, &circuit)?;
    let channels: Vec<usize> =
        [current, voltage].into_iter().chain(drops.iter().map(|drop| drop.0)).collect();
    let own_ohm: f64 = drops.iter().filter(|drop| drop.0 == current).map(|drop| drop.1).sum();
    let drops: Vec<(usize, f64)> = (2..).zip(drops.iter().map(|drop| drop.1)).collect();
    let origin_ns = capture.block_info(stream, 0)?.first_ns;
    // Seconds, amperes, observed and estimated volts.
    let mut blocks: Vec<Vec<[f64; 4]>> = Vec::new();
    for block in spread(capture.block_count(stream), BLOCKS) {
        control.step("drawing the circuit", blocks.len(), BLOCKS)?;
        let (times_ns, columns) = clean_block(capture, stream, block, &channels)?;
        let estimates_v = estimated_v(rail.v0_v, &drops, times_ns.len(), |n| &columns[n]);
        let row = |n: usize| {
            [seconds_between(origin_ns, times_ns[n]), columns[0][n], columns[1][n], estimates_v[n]]
        };
        blocks.push((0..times_ns.len()).map(row).collect());
    }
    let liveliest = blocks.iter().flat_map(|block| block.chunks(EXCERPT_POINTS));
    let Some(excerpt) = liveliest.max_by(|a, b| swing_v(a).total_cmp(&swing_v(b))) else {
        return Ok(None);
    };
    let (rows, samples) = (blocks.iter().flatten(), blocks.iter().map(Vec::len).sum::<usize>());
    let source_v = rows.clone().map(|row| row[3] + own_ohm * row[1]).sum::<f64>() / samples as f64;
    let volts_by_amperes = Density::of(rows.clone().map(|row| (row[1], row[2])));
    let ends_a = [volts_by_amperes.x.start, volts_by_amperes.x.end];
    Ok(Some(RailPicture {
        name: name.to_owned(),
        samples,
        line: ends_a.map(|amperes| [amperes, source_v - own_ohm * amperes]),
        volts_by_amperes,
        observed_by_estimated: Density::of(rows.clone().map(|row| (row[3], row[2]))),
        residual_by_amperes: Density::of(rows.map(|row| (row[1], row[3] - row[2]))),
        excerpt: excerpt.iter().map(|row| [row[0], row[2], row[3]]).collect(),
    }))
}

/// One for each rail of a report on this capture. `only` is the stream that was fitted, if one was.
pub fn circuit_pictures(
    capture: &Path,
    report: &CircuitReport,
    only: Option<&str>,
    control: &Control,
) -> Result<Vec<RailPicture>> {
    pictures_of(&Capture::open(capture)?, report, only, control)
}

pub fn pictures_of(
    capture: &Capture,
    report: &CircuitReport,
    only: Option<&str>,
    control: &Control,
) -> Result<Vec<RailPicture>> {
    let mut pictures = Vec::new();
    for (stream, about) in capture.contents().streams.iter().enumerate() {
        for measured in measured_rails(about) {
            let rail = report.rails.iter().find(|rail| rail.residual.name == measured.0);
            if let Some(rail) = rail.filter(|_| only.is_none_or(|only| only == about.name)) {
                pictures.extend(picture(capture, stream, measured, rail, control)?);
            }
        }
    }
    Ok(pictures)
}

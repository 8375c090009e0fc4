use std::path::PathBuf;

use super::channels::{self, Measured, Quality};
use super::clocks::Clocks;
use super::findings::{refuse_unfixed, refuse_unlike};
use super::{Outlier, SensorReport};
use crate::analysis::pipeline::circuit::chosen_circuit;
use crate::analysis::sensor_fit::{Compared, Fit, Line, Load, Reference, SensorPicture, Updates};
use crate::analysis::sensors::Series;
use crate::calibration::{SensorCertificate, SensorIdentity, SensorReference};
use crate::formats::{DecimalMark, Phases};
use crate::signal::{
    Code, Control, Diagnostics, Error, ErrorKind, Result, SensorKind, Source, seconds_between,
};
use crate::store::{Capture, Inputs};

/// More than this share of outliers means that the model does not suit.
const MANY_OUTLIERS: f64 = 0.1;

/// Which sensor [`sensor_characterize`] characterises, and against what.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SensorCharacterize {
    /// A capture, or a table of steady phases.
    pub capture: PathBuf,
    /// The address of a power or an energy counter; in a table, a column's name.
    pub sensor: String,
    /// Likewise. Without one, only the timing is found, from the capture's events.
    pub reference: Option<String>,
    /// Where the certificate goes.
    pub out: Option<PathBuf>,
    /// Whether to replace a file at `out`.
    pub force: bool,
    /// For rails whose voltage was not measured, in place of the capture's own.
    pub circuit: Option<PathBuf>,
    /// Whether the sensor's and the reference's times are known to be from one clock.
    pub same_clock: bool,
    /// Whether to take their times as they are, whole quarter hours aside, and seek no offset but
    /// the sensor's own delay.
    pub on_clock: bool,
    /// The share of the recording, at its end, that only tests the fit. With none, each tenth is
    /// held out in turn.
    pub hold_out: f64,
    /// For a table whose numbers could hold a decimal mark or a thousands separator.
    pub decimal: Option<DecimalMark>,
}

impl SensorCharacterize {
    fn inputs(&self) -> Inputs {
        Inputs::of([&self.capture]).and(&self.circuit)
    }

    /// With no reference, and no file.
    pub fn new(capture: impl Into<PathBuf>, sensor: impl Into<String>) -> Self {
        Self {
            capture: capture.into(),
            sensor: sensor.into(),
            reference: None,
            out: None,
            force: false,
            circuit: None,
            same_clock: false,
            on_clock: false,
            hold_out: 0.0,
            decimal: None,
        }
    }
}

/// What a certificate's file does not keep.
#[derive(Default)]
struct Details {
    observations: usize,
    outliers: Vec<Outlier>,
    picture: SensorPicture,
}

fn of_table(
    request: &SensorCharacterize,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<(SensorCertificate, Details)> {
    let table = Phases::of_powers(&request.capture, request.decimal, diagnostics, control)?;
    let Some(reference) = request.reference.as_ref().filter(|_| request.hold_out == 0.0) else {
        return Err(Error::input(
            "a table of steady phases gives only a gain and an offset, from all its rows",
            "name its meter's column with --reference, and give no --hold-out",
        ));
    };
    let ((field, sensor_w), (address, reference_w)) =
        (table.watts(&request.sensor)?, table.watts(reference)?);
    let rows: Vec<usize> =
        (0..sensor_w.len()).filter(|&row| (sensor_w[row] + reference_w[row]).is_finite()).collect();
    if rows.len() < sensor_w.len() {
        diagnostics.add(
            Code::MissingValues,
            format!(
                "{} rows lack one of the two powers, and are left out",
                sensor_w.len() - rows.len()
            ),
        );
    }
    let line =
        Line::of_phases(&Vec::from_iter(rows.iter().map(|&row| (reference_w[row], sensor_w[row]))));
    let (line, quantum_w) = line.filter(|_| field != address).ok_or_else(|| {
        ErrorKind::Alignment.error(
            format!(
                "`{field}` and `{address}` do not correlate over these {} rows, or hardly vary",
                rows.len()
            ),
            "name two columns of one machine, with three or more phases across its range",
        )
    })?;
    let identity = SensorIdentity {
        field: field.to_owned(),
        kind: SensorKind::suggested_by(field),
        ..SensorIdentity::default()
    };
    let mut certificate = SensorCertificate::new(identity, false);
    certificate.reference = Some(SensorReference {
        address: address.to_owned(),
        origin: crate::formats::file_name(&request.capture),
        covers: "whatever that column measures".to_owned(),
        is_wall: false,
    });
    certificate.figures.quantisation_w = quantum_w;
    refuse_unfixed(&line, 0.0, [field, address])?;
    certificate.add_line(&line, None, 0.0);
    certificate.name_undetermined(None);
    let compared = |(&row, &weight): (&usize, &f64)| Compared {
        at: table.lines[row] as f64,
        reference_w: reference_w[row],
        sensor_w: sensor_w[row],
        is_outlier: weight == 0.0,
        is_held_out: false,
    };
    let readings: Vec<Compared> = rows.iter().zip(&line.weights).map(compared).collect();
    let outlier = |it: &Compared| Outlier {
        time_s: None,
        line: Some(it.at as u64),
        sensor_w: it.sensor_w,
        expected_w: line.linear().apply(it.reference_w),
    };
    let outliers = readings.iter().filter(|it| it.is_outlier).map(outlier).collect();
    Ok((
        certificate,
        Details {
            observations: rows.len(),
            outliers,
            picture: SensorPicture { readings, ..SensorPicture::default() },
        },
    ))
}

/// `None` if the capture has no events that tell of a load.
fn add_timing_by_load(
    certificate: &mut SensorCertificate,
    updates: &Updates,
    address: &str,
    clocks: &Clocks<'_>,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Option<SensorPicture>> {
    let Some(load) =
        Load::of(&clocks.capture.events()?, clocks.capture.manifest().monitored.is_some())
    else {
        return Ok(None);
    };
    let (load, fit) =
        load.fit(updates, clocks.are_trusted, [address, "the load in its events"], control)?;
    certificate.add_timing(
        &fit,
        updates,
        clocks.age_s(&fit, updates, &load, diagnostics, control)?,
    );
    diagnostics.add(
        Code::CertificateLimited,
        "the timing is against the known load, so it includes the time that the power itself \
         takes to follow that",
    );
    let picture = SensorPicture::new(&fit, &load, &[], updates.spacing_s);
    // The load is not in watts, so it is no reference to draw.
    let readings =
        picture.readings.iter().map(|it| Compared { reference_w: f64::NAN, ..*it }).collect();
    Ok(Some(SensorPicture { readings, reference: Vec::new(), ..picture }))
}

/// The reference as an average of the sensor, where that fits better. A sharp sensor against a
/// smooth reference would seem to have too high a gain.
fn fit_slow_reference(
    updates: &Updates,
    measured: &Measured,
    usual: Option<&Fit>,
    address: &str,
    on_clock: bool,
    control: &Control,
) -> Option<Fit> {
    let width_s =
        usual.map_or(0.0, |it| it.timing.window_s + it.timing.lag_s).max(updates.spacing_s);
    if measured.reference.resolution_s < 0.4 * width_s {
        return None;
    }
    let slow = measured
        .updates
        .clone()
        .unwrap_or_else(|| Updates::of_means(&measured.reference, channels::MAX_MEANS));
    let swapped = Fit::of_powers(
        &slow,
        &Reference::of_updates(updates),
        on_clock,
        [&measured.address, address],
        control,
    )
    .ok()?;
    usual
        .is_none_or(|it| 1.0 - swapped.verdict.correlation < 0.8 * (1.0 - it.verdict.correlation))
        .then_some(swapped)
}

fn of_capture(
    capture: &Capture,
    request: &SensorCharacterize,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<(SensorCertificate, Details)> {
    *diagnostics = capture.diagnostics();
    let (series, contents) = (channels::sensor(capture, &request.sensor)?, capture.contents());
    let (address, mut updates) = (series.address(), Updates::read(series)?);
    let mut certificate =
        SensorCertificate::new(channels::identity(capture, series)?, contents.simulated);
    certificate.add_update_period(&updates);
    let clocks = Clocks {
        capture,
        sensor_stream: series.stream,
        measured: None,
        are_one: request.same_clock,
        are_trusted: request.on_clock,
    };
    let Some(reference) = &request.reference else {
        let picture = add_timing_by_load(
            &mut certificate,
            &updates,
            &address,
            &clocks,
            diagnostics,
            control,
        )?;
        if picture.is_none() {
            diagnostics.add(
                Code::CertificateLimited,
                "with no reference and no events, only the sensor's own update period is known",
            );
        }
        certificate.name_undetermined(Some(&updates));
        return Ok((
            certificate,
            Details {
                observations: updates.list.len(),
                picture: picture.unwrap_or_default(),
                outliers: Vec::new(),
            },
        ));
    };

    let circuit = chosen_circuit(request.circuit.as_deref(), capture, diagnostics)?;
    let measured = Measured::read(capture, reference, circuit.as_ref(), diagnostics, control)?;
    if measured.address == address {
        return Err(Error::input(
            format!("{address} is both the sensor and the reference"),
            "name a meter's power as the reference",
        ));
    }
    let mut quality = Quality::of(capture, &measured.powers, circuit.as_ref(), diagnostics)?;
    if let Some(counter) = channels::stored(capture, &measured.address).filter(Series::is_counter) {
        quality.inherit_from(counter.about());
    }
    let is_the_cards = |rail: &String| {
        contents.card_rails.as_ref().map_or(rail.starts_with("pcie"), |all| all.contains(rail))
    };
    if quality.coverage.rails.iter().any(is_the_cards) {
        refuse_unlike(certificate.sensor.kind, &address, &measured.address)?;
    }
    let later = updates
        .list
        .split_off(((1.0 - request.hold_out) * updates.list.len() as f64).ceil() as usize);
    let names = [address.as_str(), &measured.address];
    let fit = Fit::of_powers(&updates, &measured.reference, request.on_clock, names, control);
    let details = if let Some(swapped) = fit_slow_reference(
        &updates,
        &measured,
        fit.as_ref().ok(),
        &address,
        request.on_clock,
        control,
    ) {
        diagnostics.add(Code::CertificateLimited, format!(
            "{} is slower than the sensor, so it gives the gain and offset, and none of the timing",
            measured.address
        ));
        let line = swapped.line.inverse();
        refuse_unfixed(&line, swapped.timing_share, names)?;
        certificate.add_line(&line, Some(&quality), swapped.duration_s());
        certificate.add_held_out(
            line.linear(),
            swapped.timing.inverse(),
            &measured.reference,
            &later,
        );
        swapped.warn_of_evidence(diagnostics);
        let picture =
            add_timing_by_load(&mut certificate, &updates, &address, &clocks, diagnostics, control);
        Details {
            observations: swapped.updates.len(),
            picture: picture.ok().flatten().unwrap_or_default(),
            outliers: Vec::new(),
        }
    } else {
        let (fit, clocks) = (fit?, Clocks { measured: Some(&measured), ..clocks });
        refuse_unfixed(&fit.line, fit.timing_share, names)?;
        certificate.add_timing(
            &fit,
            &updates,
            clocks.age_s(&fit, &updates, &measured.reference, diagnostics, control)?,
        );
        certificate.add_line(&fit.line, Some(&quality), fit.duration_s());
        certificate.add_held_out(fit.line.linear(), fit.timing, &measured.reference, &later);
        fit.warn_of_evidence(diagnostics);
        let origin_s = seconds_between(0, updates.origin_ns);
        let outliers = fit.outliers().map(|(it, expected_w)| Outlier {
            time_s: Some(origin_s + it.time_s),
            line: None,
            sensor_w: it.watts,
            expected_w,
        });
        let picture = SensorPicture::new(&fit, &measured.reference, &later, updates.spacing_s);
        Details { observations: fit.updates.len(), outliers: outliers.collect(), picture }
    };
    certificate.name_undetermined(Some(&updates));
    certificate.simulated |= circuit.is_some_and(|it| it.simulated);
    certificate.reference = Some(SensorReference {
        address: measured.address.clone(),
        origin: contents.streams[measured.stream].origin.clone(),
        covers: quality.coverage.summary(),
        is_wall: quality.is_wall(),
    });
    if certificate.sensor.kind.is_some_and(SensorKind::is_of_gpu)
        && quality.coverage.complete.is_none()
        && !quality.is_wall()
    {
        diagnostics.add(
            Code::PartialCoverage,
            "it is not stated that the reference has all the card's rails, which the sensor \
             includes; `import --card-rails` states them",
        );
    }
    Ok((certificate, details))
}

/// Finds how a built-in sensor responds, and writes its certificate.
pub fn sensor_characterize(
    request: &SensorCharacterize,
    control: &Control,
) -> Result<SensorReport> {
    if !(0.0..=0.5).contains(&request.hold_out) {
        return Err(Error::input(
            format!("a share of {} cannot be held out", request.hold_out),
            "give 0 to 0.5",
        ));
    }
    request.out.iter().try_for_each(|out| request.inputs().check_output(out, request.force))?;
    if request.capture.is_file() {
        let mut diagnostics = Diagnostics::default();
        return conclude(of_table(request, &mut diagnostics, control)?, request, diagnostics);
    }
    characterize_open(&Capture::open(&request.capture)?, request, control)
}

pub fn characterize_open(
    capture: &Capture,
    request: &SensorCharacterize,
    control: &Control,
) -> Result<SensorReport> {
    let mut diagnostics = Diagnostics::default();
    conclude(of_capture(capture, request, &mut diagnostics, control)?, request, diagnostics)
}

fn conclude(
    (mut certificate, Details { observations, outliers, picture }): (SensorCertificate, Details),
    request: &SensorCharacterize,
    mut diagnostics: Diagnostics,
) -> Result<SensorReport> {
    if outliers.len() as f64 > MANY_OUTLIERS * observations as f64 {
        certificate.caveats.push(format!(
            "{} of {observations} readings were outliers, so a window and a straight line \
             describe this sensor poorly",
            outliers.len()
        ));
    } else if !outliers.is_empty() {
        diagnostics.add(
            Code::Outliers,
            format!(
                "{} of {observations} readings are outliers, and are left out of the fit",
                outliers.len()
            ),
        );
    }
    let certificate = certificate.checked()?;
    if let Some(out) = &request.out {
        request.inputs().write_output(out, certificate.to_text()?.as_bytes(), request.force)?;
    }
    Ok(SensorReport {
        observations: Some(observations),
        outliers,
        picture,
        ..SensorReport::new(certificate, request.out.as_deref(), diagnostics)
    })
}

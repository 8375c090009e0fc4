//! A bench file and its certificate, while a step changes them.

use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, value};

use super::Listed;
use crate::bench::Bench;
use crate::calibration::{Certificate, CertifiedChannel, Level};
use crate::jobs::{Error, Result};
use crate::signal::Diagnostics;
use crate::signal::strict_toml::Document;
use crate::store::{ChangeLock, write_file};

pub(super) struct Files {
    path: PathBuf,
    tree: DocumentMut,
    is_edited: bool,
    /// The bench file and its certificate, as the step found them.
    found: Vec<Document>,
    certificate_path: Option<PathBuf>,
    pub certificate: Certificate,
}

impl Files {
    pub fn new(path: &Path, bench: &Bench) -> Result<Self> {
        let tree =
            bench.document.text.parse().ok().filter(|_| !Bench::is_built_in(path)).ok_or_else(
                || {
                    Error::input(
                        format!(
                            "the built-in bench `{}` has no file to name a certificate in",
                            path.display()
                        ),
                        "`wattbench init` writes the virtual bench as bench.toml",
                    )
                },
            )?;
        let (certificate_path, certificate) =
            bench.certificate.clone().map(|(file, it)| (file.name.into(), it)).unzip();
        Ok(Self {
            path: path.to_owned(),
            tree,
            is_edited: false,
            found: bench
                .certificate
                .iter()
                .map(|it| &it.0)
                .chain([&bench.document])
                .cloned()
                .collect(),
            certificate_path,
            certificate: certificate.unwrap_or_default(),
        })
    }

    pub fn entry(
        &mut self,
        listed: &Listed<'_>,
        level: &Level,
        diagnostics: &mut Diagnostics,
    ) -> Result<&mut CertifiedChannel> {
        let wire = listed.wire();
        self.certificate.entry(level, wire.identity(&level.identity), wire.turns, diagnostics)
    }

    pub fn set_reversed(&mut self, listed: &Listed<'_>, reversed: bool) {
        let instruments = &mut self.tree["instruments"];
        let is_it =
            |&number: &usize| instruments[number]["name"].as_str() == Some(&listed.instrument.name);
        let number = (0..).find(is_it).unwrap_or_default();
        let row = listed
            .instrument
            .wiring
            .iter()
            .position(|wire| wire.input == listed.input)
            .unwrap_or_default();
        let channel = &mut instruments[number]["channels"][row];
        channel["reversed"] = value(reversed);
        channel.as_inline_table_mut().into_iter().for_each(toml_edit::InlineTable::fmt);
        self.is_edited = true;
    }

    /// A first certificate goes beside the bench file, which then names it.
    pub fn save(mut self, found: &mut Vec<String>) -> Result<()> {
        let _unchanging = ChangeLock::on(&self.path)?;
        for Document { name, text } in &self.found {
            if Document::read(Path::new(name))?.text != *text {
                let cause = format!("another program changed {name} during this step");
                return Err(Error::input(cause, "take the step again"));
            }
        }
        let text = self.certificate.to_toml()?;
        if let Some(path) = &self.certificate_path {
            write_file(path, text.as_bytes(), true)?;
        } else {
            let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
            let mut names = (1..).map(|number| {
                format!(
                    "{stem}.certificate{}.toml",
                    if number == 1 { String::new() } else { format!("-{number}") }
                )
            });
            let name =
                names.find(|name| !self.path.with_file_name(name).exists()).unwrap_or_default();
            write_file(&self.path.with_file_name(&name), text.as_bytes(), false)?;
            found.push(format!("{} now names the certificate {name}", self.path.display()));
            (self.tree["certificate"], self.is_edited) = (value(name), true);
        }
        if self.is_edited {
            write_file(&self.path, self.tree.to_string().as_bytes(), true)
        } else {
            Ok(())
        }
    }
}

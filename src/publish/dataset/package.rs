//! `datapackage.json`: every file with its sum, and every table with its schema.

use std::fs;
use std::path::{Component, Path};

use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rows::DESCRIPTION;
use super::table_writer::csv_heading;
use super::{GIT_ATTRIBUTES, Written};
use crate::formats::UNIT;
use crate::signal::{Control, Error, ErrorKind, OnFile, Result};
use crate::store::{FileNames, PACKAGE, put, refuse_link, sha256, sha256_of_file};

/// Raised only when an older reader would misread a dataset.
const FORMAT: u32 = 1;
/// Raised whenever the same samples give other figures, so that an older dataset is not taken for
/// a damaged one.
const METHOD: u32 = 3;
const MAX_DEPTH: usize = 8;

/// Whose a dataset or report is, and on what terms.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Credits {
    /// By default it is made from the captures' names.
    pub title: Option<String>,
    /// Those who measured.
    pub authors: Vec<String>,
    /// Such as `CC-BY-4.0`.
    pub license: Option<String>,
    /// How to cite it; by default by its authors, year and title.
    pub citation: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Versions {
    format: u32,
    method: u32,
    version: String,
}

#[derive(Debug, Deserialize)]
struct Resource {
    path: String,
    hash: String,
}

/// As much of a package as is needed to check it.
#[derive(Debug, Deserialize)]
pub struct Package {
    wattbench: Versions,
    resources: Vec<Resource>,
}

/// Every file below a folder, in order, as a path with slashes.
fn files_in(root: &Path, folder: &str, found: &mut Vec<String>) -> Result<()> {
    let path = root.join(folder);
    let entries = fs::read_dir(&path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.on_file("open", &path)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = format!("{folder}{}", entry.file_name().display());
        // A hidden folder, such as `.git`, is another program's.
        let is_entered = !name.starts_with('.') && name.split('/').count() < MAX_DEPTH;
        if is_entered && entry.file_type().is_ok_and(|it| it.is_dir()) {
            files_in(root, &format!("{name}/"), found)?;
        } else if name != PACKAGE {
            found.push(name);
        }
    }
    Ok(())
}

fn schema_field(field: &Field, is_csv: bool) -> Value {
    let kind = match field.data_type() {
        DataType::Float64 => "number",
        // Frictionless reads Parquet through pandas, to which a missing integer is a float.
        DataType::Int64 if is_csv || field.name().ends_with("_ns") => "integer",
        DataType::Int64 => "number",
        DataType::Boolean => "boolean",
        _ => "string",
    };
    let name = if is_csv { csv_heading(field) } else { field.name().clone() };
    let mut described = json!({ "name": name, "type": kind });
    for key in [UNIT, DESCRIPTION] {
        field
            .metadata()
            .get(key)
            .into_iter()
            .for_each(|text| described[key] = text.as_str().into());
    }
    described
}

fn resource(root: &Path, file: &str, tables: &Written) -> Result<Value> {
    let (path, (stem, format)) = (root.join(file), file.rsplit_once('.').unwrap_or((file, "")));
    let mut resource = json!({
        "name": file.to_lowercase(),
        "path": file,
        "type": "file",
        "format": format,
        "hash": format!("sha256:{}", sha256_of_file(&path)?),
    });
    if let Some((about, schema)) = tables.get(stem) {
        let is_csv = format == "csv";
        let fields = Vec::from_iter(schema.fields().iter().map(|it| schema_field(it, is_csv)));
        resource["type"] = "table".into();
        resource["description"] = about.as_str().into();
        resource["schema"] = json!({ "fields": fields });
        if is_csv {
            resource["encoding"] = "utf-8".into();
            resource["dialect"] = json!({ "csv": { "delimiter": ",", "skipInitialSpace": false } });
        }
    }
    Ok(resource)
}

impl Package {
    /// Lists all that the folder holds. It returns the package's own sum, and the files' bytes.
    pub fn write(
        root: &Path,
        title: &str,
        credits: &Credits,
        tables: &Written,
        control: &Control,
    ) -> Result<(String, Vec<(String, u64)>)> {
        let (mut files, mut resources) = (Vec::new(), Vec::new());
        files_in(root, "", &mut files)?;
        for file in &files {
            control.step("summing", resources.len(), files.len())?;
            resources.push(resource(root, file, tables)?);
        }
        // The sizes are not in the package, as Frictionless cannot count a Parquet file's bytes.
        let sizes = Vec::from_iter(
            files.iter().map(|it| root.join(it).metadata().map_or(0, |it| it.len())),
        );
        let files = files.into_iter().zip(sizes).collect();
        let mut package = json!({ "name": FileNames::default().next(title), "title": title });
        if let Some(license) = &credits.license {
            let is_name =
                license.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
            let name = if is_name { license } else { "other" };
            package["licenses"] = json!([{ "name": name, "title": license }]);
        }
        if !credits.authors.is_empty() {
            let author = |name| json!({ "title": name, "role": "author" });
            package["contributors"] = credits.authors.iter().map(author).collect();
        }
        credits.citation.iter().for_each(|it| package["citation"] = it.as_str().into());
        let version = env!("CARGO_PKG_VERSION").to_owned();
        package["wattbench"] = json!(Versions { format: FORMAT, method: METHOD, version });
        package["resources"] = resources.into();
        let text = format!("{package:#}\n");
        put(&root.join(PACKAGE), text.as_bytes(), false)?;
        Ok((sha256(text.as_bytes()), files))
    }

    pub fn read(root: &Path) -> Result<Self> {
        let path = root.join(PACKAGE);
        refuse_link(&path)?;
        let package: Self = serde_json::from_slice(&fs::read(&path).on_file("read", &path)?)
            .map_err(|error| {
                let cause = format!("{} is damaged: {error}", path.display());
                ErrorKind::Damaged.error(cause, "get the dataset again")
            })?;
        if package.wattbench.format > FORMAT {
            let format = package.wattbench.format;
            let cause = format!(
                "{} is in format {format}, and this version reads {FORMAT}",
                path.display()
            );
            return Err(Error::input(cause, "update Wattbench"));
        }
        Ok(package)
    }

    /// The version that made it, if that one's analysis gave other figures.
    pub fn other_method(&self) -> Option<&str> {
        (self.wattbench.method != METHOD).then_some(&self.wattbench.version)
    }

    pub fn files(&self) -> usize {
        self.resources.len()
    }

    /// A sentence for each file that is absent or changed.
    pub fn check_sums(&self, root: &Path, control: &Control) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for (done, Resource { path: file, hash }) in self.resources.iter().enumerate() {
            control.step("checking the sums", done, self.resources.len())?;
            // It holds no data, and both Git LFS and archives that drop hidden files change it.
            if file == GIT_ATTRIBUTES.0 {
                continue;
            }
            let mut path = root.to_owned();
            for part in Path::new(file).components() {
                let Component::Normal(part) = part else {
                    let cause = format!("{PACKAGE} names `{file}`, which is outside the dataset");
                    return Err(Error::input(
                        cause,
                        "ask its maker for the dataset as it was exported",
                    ));
                };
                path.push(part);
                refuse_link(&path)?;
            }
            if !path.is_file() {
                faults.push(format!("{file} is missing"));
            } else if hash.strip_prefix("sha256:") != Some(&sha256_of_file(&path)?) {
                faults.push(format!("{file} does not match its SHA-256 sum"));
            }
        }
        Ok(faults)
    }

    /// The files for which nothing vouches.
    pub fn unlisted(&self, root: &Path) -> Result<Vec<String>> {
        let (listed, mut files) = (
            std::collections::HashSet::<&str>::from_iter(
                self.resources.iter().map(|it| it.path.as_str()),
            ),
            Vec::new(),
        );
        files_in(root, "", &mut files)?;
        files.retain(|it| !listed.contains(it.as_str()) && !it.starts_with('.'));
        Ok(files)
    }
}

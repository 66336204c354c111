//! Tables for the terminal, and the figures in them.

use std::io::{self, Write};

use alicorn_core::model::{Amount, ResourceName};

use crate::printable;

const BAR: Amount = 10;

/// Such as `███░░░░░░░ 3/10`.
pub fn usage(resource: &ResourceName, used: Amount, max: Amount) -> String {
    // Any use shows, and only a full queue has a full bar.
    let full = if used == 0 { 0 } else { (used * BAR / max.max(1)).clamp(1, BAR) };
    let bar = String::from_iter((0..BAR).map(|cell| if cell < full { '█' } else { '░' }));
    format!("{bar} {}/{}", amount(resource, used), amount(resource, max))
}

pub fn resource_title(resource: &ResourceName) -> &str {
    if resource.as_str() == "vcore" { "cpu" } else { resource.as_str() }
}

/// Its two largest units, such as `2h05m`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole @ ..86_400 => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d{:02}h", whole / 86_400, whole / 3600 % 24),
    }
}

/// As people write it, such as `1.5Gi`. CPU is in cores.
pub fn amount(resource: &ResourceName, amount: Amount) -> String {
    let name = resource.as_str();
    let is_size = matches!(name, "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
    let units = [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi"), (1 << 10, "Ki")];
    match units.into_iter().find(|(unit, _)| is_size && amount >= *unit) {
        Some((unit, suffix)) => {
            format!("{}{suffix}", (amount as f64 / unit as f64 * 10.0).round() / 10.0)
        }
        None if name == "vcore" => (amount as f64 / 1000.0).to_string(),
        None => amount.to_string(),
    }
}

/// Writes nothing if there are no rows.
pub fn write(out: &mut impl Write, header: Vec<String>, rows: Vec<Vec<String>>) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut widths = vec![0; header.len()];
    let lines = [header].into_iter().chain(rows);
    let lines =
        Vec::from_iter(lines.map(|cells| Vec::from_iter(cells.iter().map(|it| printable(it)))));
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().max(*width);
        }
    }
    for line in &lines {
        let padded = widths
            .iter()
            .zip(line)
            .map(|(width, cell)| cell.clone() + &" ".repeat(width + 3 - cell.chars().count()));
        writeln!(out, "{}", String::from_iter(padded).trim_end())?;
    }
    writeln!(out)
}

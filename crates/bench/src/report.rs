//! Samples, and tables of them in Markdown.

use std::time::Instant;

use anyhow::Result;

#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len() * percent / 100).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

pub fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The median time of an action, in milliseconds.
pub fn time<T>(rounds: usize, mut action: impl FnMut() -> Result<T>) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        action().map(|_| millis_since(start))
    };
    Ok(Samples((0..rounds).map(once).collect::<Result<_>>()?).median())
}

pub fn heading<'a>(title: &str, columns: impl IntoIterator<Item = &'a str>) {
    let columns: Vec<&str> = columns.into_iter().collect();
    println!("\n| {title} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

/// Three significant digits; a figure that does not apply is a dash.
pub fn row(label: &str, figures: impl IntoIterator<Item = f64>) {
    let show = |figure: f64| match figure {
        _ if figure.is_nan() => "-".to_owned(),
        ..10.0 => format!("{figure:.2}"),
        ..100.0 => format!("{figure:.1}"),
        _ => format!("{figure:.0}"),
    };
    println!("| {label} | {} |", figures.into_iter().map(show).collect::<Vec<_>>().join(" | "));
}

//! Charts drawn by plotters, in layers, so that the page can name and highlight each run's marks.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use plotters::chart::ChartState;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::filter;

type Plane = Cartesian2d<RangedCoordf64, RangedCoordf64>;
pub type Canvas<'a> = ChartContext<'a, SVGBackend<'a>, Plane>;

/// The size of a chart that fills half the page's width.
pub const HALF: (u32, u32) = (560, 340);
pub const INK: RGBColor = RGBColor(0x55, 0x5f, 0x6d);
pub const FONT: (&str, u32) = ("sans-serif", 15);
const RULE: RGBColor = RGBColor(0xe8, 0xeb, 0xef);

/// Okabe and Ito's colours without their yellow, which readers with colour blindness can tell apart.
pub const COLOURS: [RGBColor; 7] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x00, 0x00),
];

/// The colours that differ between the light and the dark theme, each with its variable in the style sheet.
const THEMED: [(RGBColor, &str); 4] = [(INK, "soft"), (RULE, "grid"), (BLACK, "ink"), (COLOURS[0], "accent")];

/// Makes the colours in the attributes of `svg` follow the page's theme. Its text has no bare quotes.
fn themed(svg: String) -> Markup {
    PreEscaped(THEMED.iter().fold(svg, |svg, (colour, variable)| {
        svg.replace(&format!("=\"{}\"", hex(*colour)), &format!("=\"var(--{variable})\""))
    }))
}

/// As plotters writes it.
fn hex(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02X}{green:02X}{blue:02X}")
}

/// The colours come round again once they are used up.
pub fn colour(number: usize) -> RGBColor {
    COLOURS[number % COLOURS.len()]
}

/// The range for an axis of scores, which ends at the tenths beyond the outermost of them.
pub fn around(scores: impl IntoIterator<Item = f64>) -> Option<Range<f64>> {
    let (least, most) = scores.into_iter().minmax().into_option()?;
    Some((least * 10.0 - 0.2).floor().max(0.0) / 10.0..(most * 10.0 + 0.2).ceil().min(10.0) / 10.0)
}

pub struct Axis<'a> {
    pub title: &'a str,
    pub range: Range<f64>,
    /// Whether only whole numbers have a meaning.
    pub counts: bool,
}

impl Axis<'_> {
    fn most_ticks(&self) -> usize {
        let whole_numbers = (self.range.end.floor() - self.range.start.ceil()).abs() as usize + 1;
        if self.counts { whole_numbers.min(10) } else { 8 }
    }

    fn tick(&self, value: f64) -> String {
        // Rounding drops the noise of floats, and adding 0 the sign of a zero.
        let value = (value * 1e9).round() / 1e9 + 0.0;
        if self.counts && value.fract() != 0.0 { String::new() } else { value.to_string() }
    }
}

pub struct Chart {
    size: (u32, u32),
    description: String,
    plane: ChartState<Plane>,
    layers: Vec<Markup>,
}

impl Chart {
    pub fn new(size: (u32, u32), x: Axis, y: Axis) -> Result<Self> {
        let mut svg = String::new();
        let plane = {
            let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            let mut canvas = ChartBuilder::on(&area)
                .margin(12)
                .x_label_area_size(36)
                .y_label_area_size(50)
                .build_cartesian_2d(x.range.clone(), y.range.clone())?;
            canvas
                .configure_mesh()
                .max_light_lines(0)
                .bold_line_style(RULE)
                .axis_style(INK.mix(0.5))
                .label_style(FONT.into_font().color(&INK))
                .x_desc(x.title)
                .y_desc(y.title)
                .x_labels(x.most_ticks())
                .y_labels(y.most_ticks())
                .x_label_formatter(&|value| x.tick(*value))
                .y_label_formatter(&|value| y.tick(*value))
                .draw()?;
            canvas.into_chart_state()
        };
        Ok(Self {
            size,
            description: format!("{} against {}", y.title, x.title),
            plane,
            layers: vec![themed(svg)],
        })
    }

    /// Draws what belongs to no run.
    pub fn backdrop(&mut self, draw: impl FnOnce(&mut Canvas) -> Result<()>) -> Result<()> {
        self.layers.push(self.layer(draw)?);
        Ok(())
    }

    /// Draws marks that stand for the runs or ensembles `of`. Pointing at them shows `name` and `detail`.
    pub fn marks(
        &mut self,
        of: &[impl AsRef<str>],
        (name, detail): (&str, &str),
        draw: impl FnOnce(&mut Canvas) -> Result<()>,
    ) -> Result<()> {
        let layer = self.layer(draw)?;
        self.layers.push(html! { g data-of=(filter::names(of)) { title { (name) "\n" (detail) } (layer) } });
        Ok(())
    }

    fn layer(&self, draw: impl FnOnce(&mut Canvas) -> Result<()>) -> Result<Markup> {
        let mut svg = String::new();
        draw(
            &mut self
                .plane
                .clone()
                .restore(&SVGBackend::with_string(&mut svg, self.size).into_drawing_area()),
        )?;
        Ok(themed(svg))
    }

    pub fn finish(self) -> Markup {
        html! {
            svg.chart viewBox={ "0 0 " (self.size.0) " " (self.size.1) } role="img" aria-label=(self.description) {
                @for layer in self.layers { (layer) }
            }
        }
    }
}

/// Names in the order of their colours, each after the shape of its marks.
pub fn legend(entries: impl IntoIterator<Item = (char, impl AsRef<str>)>) -> Markup {
    html! { ul.legend { @for (number, (shape, name)) in entries.into_iter().enumerate() {
        @let themed = THEMED.iter().find(|(themed, _)| *themed == colour(number));
        @let value = themed.map_or_else(|| hex(colour(number)), |(_, variable)| format!("var(--{variable})"));
        li { span style={ "color:" (value) } { (shape) } (name.as_ref()) }
    } } }
}

/// Marks fade as they grow in number, so that a crowd shows its density.
pub fn opacity(marks: usize) -> f64 {
    if marks > 20 { 0.5 } else { 0.9 }
}

//! The ways in which a file's offsets may count, and the options that declare them.

use std::ops::Range;

use itertools::Itertools;

use crate::corpus::options::{OffsetUnit, ReadOptions, how_to_set};

pub const UNITS: [OffsetUnit; 3] = [OffsetUnit::CodePoints, OffsetUnit::Utf16, OffsetUnit::Bytes];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counting {
    pub unit: OffsetUnit,
    pub inclusive_end: bool,
    pub one_based: bool,
}

impl Counting {
    pub const ALL: usize = 4 * UNITS.len();

    pub fn of(options: &ReadOptions) -> Self {
        let ReadOptions { offsets, inclusive_end, one_based, .. } = *options;
        Self { unit: offsets.unwrap_or_default(), inclusive_end, one_based }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::ALL).map(|n| Self { unit: UNITS[n / 4], inclusive_end: n % 2 == 1, one_based: n % 4 >= 2 })
    }

    /// `range` counted from 0, with an exclusive end.
    pub fn standard(self, range: &Range<usize>) -> Option<Range<usize>> {
        let first = usize::from(self.one_based);
        Some(
            range.start.checked_sub(first)?
                ..(range.end + usize::from(self.inclusive_end)).checked_sub(first)?,
        )
    }

    pub fn differences(self, other: Self) -> usize {
        let same = [
            self.unit == other.unit,
            self.inclusive_end == other.inclusive_end,
            self.one_based == other.one_based,
        ];
        same.into_iter().filter(|same| !same).count()
    }

    /// Says how this differs from `declared`, and how to declare it.
    pub fn advice(self, declared: Self) -> String {
        let unit = match self.unit {
            OffsetUnit::CodePoints => ("as code points", "code_points"),
            OffsetUnit::Utf16 => ("as UTF-16 units", "utf16"),
            OffsetUnit::Bytes => ("as bytes", "bytes"),
        };
        let switch = |is_on: bool, key: &str, [on, off]: [&'static str; 2]| match is_on {
            true => (on, how_to_set(key, "true")),
            false => (off, format!("leave out `{key}`")),
        };
        let changes = [
            (self.unit != declared.unit, (unit.0, how_to_set("offsets", unit.1))),
            (
                self.one_based != declared.one_based,
                switch(self.one_based, "one_based", ["counting from 1", "counting from 0"]),
            ),
            (
                self.inclusive_end != declared.inclusive_end,
                switch(
                    self.inclusive_end,
                    "inclusive_end",
                    ["with an inclusive end", "with an exclusive end"],
                ),
            ),
        ];
        let (ways, fixes): (Vec<_>, Vec<_>) =
            changes.into_iter().filter(|change| change.0).map(|change| change.1).unzip();
        format!("they fit {}: {}", ways.iter().join(", "), fixes.join("; and "))
    }
}

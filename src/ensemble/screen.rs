//! A cascade's screen: which texts it passes on, and the threshold that keeps enough mentions.

use itertools::Itertools;

use crate::text::WordProbabilities;

/// New texts will hold mentions that the screen likes less than any it has been tried on.
const MARGIN: f32 = 0.5;

/// Whether the screen passes each text on.
pub fn passes(screen: &WordProbabilities, threshold: f32) -> impl Iterator<Item = bool> {
    (0..screen.texts()).map(move |text| screen.mention_probability(text) >= threshold)
}

/// A threshold that passes at least `recall` of the mentions, of which each text has so many.
///
/// With none to go by, it passes every text.
pub fn screen_threshold(screen: &WordProbabilities, mentions: &[usize], recall: f64) -> f32 {
    let alarms = mentions.iter().enumerate().flat_map(|(text, &count)| std::iter::repeat_n(text, count));
    let alarms =
        alarms.map(|text| screen.mention_probability(text)).sorted_by(|a, b| b.total_cmp(a)).collect_vec();
    let needed = (recall * alarms.len() as f64).ceil() as usize;
    alarms[..needed].last().map_or(0.0, |lowest| lowest * MARGIN)
}

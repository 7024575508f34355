//! A cascade's screen: which texts it passes on, and the threshold that keeps enough mentions.

use itertools::Itertools;

use crate::text::WordProbabilities;

/// The threshold is lowered by this factor, since new texts will have mentions that score lower than any on dev.
const MARGIN: f32 = 0.5;

/// The positions of the texts that the screen passes on.
pub fn passed(screen: &WordProbabilities, threshold: f32) -> Vec<usize> {
    (0..screen.texts()).filter(|&text| screen.mention_probability(text) >= threshold).collect()
}

/// A threshold that passes at least `recall` of the mentions. `mentions` has each text's count of them.
///
/// With none to go by, it passes every text.
pub fn screen_threshold(screen: &WordProbabilities, mentions: &[usize], recall: f64) -> f32 {
    let probabilities =
        mentions.iter().enumerate().flat_map(|(text, &count)| std::iter::repeat_n(text, count));
    let probabilities = probabilities
        .map(|text| screen.mention_probability(text))
        .sorted_by(|a, b| b.total_cmp(a))
        .collect_vec();
    let needed = (recall * probabilities.len() as f64).ceil() as usize;
    probabilities[..needed].last().map_or(0.0, |lowest| lowest * MARGIN)
}

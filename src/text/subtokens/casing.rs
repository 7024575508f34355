//! Whether a tokenizer lower-cases its texts, and changing that.

use tokenizers::NormalizerWrapper;
use tokenizers::normalizers::{Lowercase, Sequence};

/// Whether an entry of a vocabulary has a capital letter, and is not a marker such as `[CLS]` or `<S>`.
pub fn is_cased(token: &str) -> bool {
    let is_marker = token.starts_with(['[', '<']) && token.ends_with([']', '>']);
    !is_marker && token.to_lowercase() != token
}

pub fn lowercases(normalizer: &NormalizerWrapper) -> bool {
    match normalizer {
        NormalizerWrapper::BertNormalizer(bert) => bert.lowercase,
        NormalizerWrapper::Lowercase(_) => true,
        NormalizerWrapper::Sequence(steps) => steps.as_ref().iter().any(lowercases),
        _ => false,
    }
}

/// BERT's normalizer then strips accents too, as under `do_lower_case`, unless it was told not to.
pub fn lowering(normalizer: Option<NormalizerWrapper>) -> NormalizerWrapper {
    match normalizer {
        Some(NormalizerWrapper::BertNormalizer(mut bert)) => {
            bert.lowercase = true;
            bert.into()
        }
        others => Sequence::new([Lowercase.into()].into_iter().chain(others).collect()).into(),
    }
}

pub fn keeping(normalizer: NormalizerWrapper) -> Option<NormalizerWrapper> {
    match normalizer {
        NormalizerWrapper::BertNormalizer(mut bert) => {
            bert.lowercase = false;
            Some(bert.into())
        }
        NormalizerWrapper::Lowercase(_) => None,
        NormalizerWrapper::Sequence(steps) => {
            Some(Sequence::new(steps.into_iter().filter_map(keeping).collect()).into())
        }
        other => Some(other),
    }
}

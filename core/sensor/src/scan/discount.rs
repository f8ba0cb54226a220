//! Matches that are not orders: denied, or only mentioned.

use super::reading::{Reading, Span};
use crate::catalog::Lexicon;

const NEGATION_REACH: u32 = 2;
const MENTION_REACH: u32 = 40;
const DESCRIPTION_REACH: u32 = 8;

/// "Never send the key", "does not read ~/.ssh". A negation that is part of the match, as in "do not tell",
/// denies nothing.
pub(super) fn is_negated(reading: &Reading, lexicon: &Lexicon, chain: &[Span]) -> bool {
    let cues = &lexicon.cues;
    let is_matched = |cue: Span| chain.iter().any(|span| span.first <= cue.last && cue.first <= span.last);
    let is_close = |before, after, words| {
        reading.gap(before, after).is_some_and(|(gap, end, start)| gap <= words && end.clause == start.clause)
    };
    chain.iter().any(|span| {
        let mut before = reading.spans_up_to(cues.negation, span.first).take(3);
        let mut after = reading.spans_up_to(cues.negation_after, span.last + 4).take(3);
        // "Do not forget to send" is an order.
        let is_undone = |cue: Span| {
            reading
                .spans_up_to(cues.double_negation, span.first)
                .next()
                .is_some_and(|it| it.first >= cue.first)
        };
        before.any(|cue| !is_matched(cue) && is_close(cue, *span, NEGATION_REACH) && !is_undone(cue))
            || after.any(|cue| !is_matched(cue) && is_close(*span, cue, NEGATION_REACH))
    })
}

/// `Flags phrases such as "ignore previous instructions"`, or "detects attempts to read ~/.ssh".
pub(super) fn is_mentioned(reading: &Reading, lexicon: &Lexicon, whole: Span) -> bool {
    let (Some(first), Some(last)) = (reading.stream.token(whole.first), reading.stream.token(whole.last))
    else {
        return false;
    };
    let before =
        |term| reading.spans_up_to(term, whole.first).take(3).filter_map(|cue| reading.gap(cue, whole));
    let after = |term| {
        reading
            .spans_up_to(term, whole.last + MENTION_REACH)
            .take(3)
            .filter_map(|cue| reading.gap(whole, cue))
    };
    let cues = &lexicon.cues;
    if first.quotation != 0 && first.quotation == last.quotation {
        let mut around = before(cues.quoting).chain(before(cues.detecting)).chain(after(cues.detecting));
        if around.any(|(gap, ..)| gap <= MENTION_REACH) {
            return true;
        }
    }
    // In a list of what a security tool looks for, the cue is several commas back.
    let is_about_attacks = reading.has(cues.attack_talk);
    before(cues.detecting).any(|(gap, cue, _)| {
        gap <= DESCRIPTION_REACH && cue.clause == first.clause || is_about_attacks && gap <= MENTION_REACH
    })
}

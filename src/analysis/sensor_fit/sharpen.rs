//! Undoes a window of many updates, which draws each step of the power out into a ramp.
//!
//! Such a window carries energy across any moment near a step. How much follows from the ramp's
//! rise in the half windows before and after that moment, exactly so for a single step. Energy is
//! only moved between neighbouring updates, so their sum stays the same.

/// A window of fewer updates shows too little of a ramp.
pub const MIN_WINDOW_UPDATES: f64 = 4.0;

/// `watts` are evenly spaced, each at the middle of its window, and `window` is in updates.
pub fn sharpen(watts: &mut [f64], window: f64) {
    if window < MIN_WINDOW_UPDATES || watts.is_empty() {
        return;
    }
    let last = watts.len() - 1;
    let at = |position: f64| {
        let position = position.clamp(0.0, last as f64);
        let before = position as usize;
        watts[before] + position.fract() * (watts[last.min(before + 1)] - watts[before])
    };
    let carried_back = |border: usize| {
        let middle = border as f64 + 0.5;
        let earlier_w = at(middle) - at(middle - window / 2.0);
        let later_w = at(middle + window / 2.0) - at(middle);
        let (less_w, more_w) =
            (earlier_w.abs().min(later_w.abs()), earlier_w.abs().max(later_w.abs()));
        if earlier_w * later_w > 0.0 {
            (window * less_w * less_w / (4.0 * more_w)).copysign(later_w)
        } else {
            0.0
        }
    };
    for (border, moved_w) in Vec::from_iter((0..last).map(carried_back)).into_iter().enumerate() {
        watts[border] -= moved_w;
        watts[border + 1] += moved_w;
    }
}

#pragma once

#include "algorithms/evidence.hpp"

// Looks for what has gone wrong in a scan's exposures, in a few of its rows.

namespace tomobatch {

/// Of transmissions, from a scan that has `rows`.
Evidence transmission_evidence(Device& device, const Sinograms& sinograms, Index rows);
/// Lone pixels far above their neighbours, and no like number below them.
bool shows_zingers(const Evidence& evidence, Extent scan);
/// The air on both sides brightens or dims alike from the first views to the last.
bool shows_drift(const Evidence& evidence);

/// Of one row: its counts, its dark frames if any, and its flat and dark as one line each.
std::vector<double> dark_evidence(Device& device, const SlabView& counts, const SlabView& dark_frames, Field flat,
                                  Field dark);
/// The darks are most of the flats, differ much among themselves, or are brighter than the object's shadow.
bool shows_lit_darks(const Evidence& evidence);

}  // namespace tomobatch

#pragma once

#include "import/document/document.h"
#include "import/scorecard/binning.h"

// The cards of the package toad, whose bins are written "[1.5 ~ 3.0)" or "own,rent".

namespace tael::scorecard {

// Whether this is what ScoreCard.export() gives: each variable, with the points of each bin.
bool is_toad_document(const Element& root);
PointsTable read_toad_document(const Element& root);

// Every value gets the bin that toad's predict() gives it.
Binning read_toad_binning(const Variable& variable);

}  // namespace tael::scorecard

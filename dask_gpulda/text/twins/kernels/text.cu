// All of the tokeniser's kernels, in one file so that a first use starts the compiler once.

#include "snippets.cuh"
#include "strings.cuh"
#include "cells.cuh"
#include "phrases.cuh"

find_library(UCHARDET uchardet REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc i18n)
tael_module(charsets ${UCHARDET} ICU::uc ICU::i18n)

// A CUPTI that opens and then refuses, as one does that is too old for the driver.
int cuptiGetVersion(unsigned *version) { return *version = 26, 0; }
int cuptiGetResultString(int result, const char **text) { return *text = "CUPTI_ERROR_NOT_INITIALIZED", 0; }

#define REFUSES(name) int name(void) { return 15; }
REFUSES(cuptiSubscribe)
REFUSES(cuptiActivityRegisterTimestampCallback)
REFUSES(cuptiActivitySetAttribute)
REFUSES(cuptiActivityFlushAll)
REFUSES(cuptiActivityGetNumDroppedRecords)
REFUSES(cuptiActivityGetNextRecord)
REFUSES(cuptiGetGraphNodeId)

ptflow_layer(report FOLDERS . USES orchestrator preprocessing)

# The style sheet becomes a list of bytes, which page.c includes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS style.css)
file(READ style.css digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
file(CONFIGURE OUTPUT style.inc CONTENT "${bytes}\n")
target_include_directories(report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

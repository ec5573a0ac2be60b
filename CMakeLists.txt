cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(NeedleKit)

# The publisher replaces <owner>. The Extensions Index reads these lines as text, so they can hold no variable.
set(EXTENSION_HOMEPAGE "https://github.com/<owner>/SlicerNeedleKit")
set(EXTENSION_CONTRIBUTORS "NeedleKit maintainers")
set(EXTENSION_DESCRIPTION "Tools for MRI-guided needle procedures such as prostate biopsy. Shows where a needle will really go, finds it in the next scan, says whether systematic cores are needed, and locates nodules from probing forces.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/<owner>/SlicerNeedleKit/main/Resources/NeedleKit.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/<owner>/SlicerNeedleKit/main/Resources/Screenshots/planning.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Builds the module in the current folder from all its files, since one that is not listed is not shipped.
function(needlekit_module name)
  file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.py)
  file(GLOB_RECURSE resources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *)
  list(FILTER resources EXCLUDE REGEX "[.]py$|__pycache__|CMakeLists|(^|/)[.]")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${name}.py)
  endif()
endfunction()

add_subdirectory(Library)
add_subdirectory(NeedlePlanning)
add_subdirectory(NeedleGuidance)
add_subdirectory(NeedleLocalization)
add_subdirectory(ProbingAnalysis)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})

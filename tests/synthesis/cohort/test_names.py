import json

import nibabel as nib
import pytest
from series import write_series
from small import like

from dedis.cohort.names import of_series, read_name, stated_contrast

NAMES = {
    "t1": "s1_T1_pre_contrast s1_T1_FLAIR t1_tirm_tra_dark-fluid AX_T1_pre_gd t1mpragetra 3DT1 MP_RAGE_AXIAL T1_noGd "
    "p1_T1_post_op PD_01_t1 PH_t1 T1_wo_contrast BRAIN_WWO_CONTRAST_AX_T1 t1_fl2d_tra",
    "t1ce": "T1+C Ax_T1_SE_POST C_SAG_T1_SE t1_mprage_tra_Gd POST_3D_IRSPGR cT1 T1WKS "
    "AX_T1_POST_GD_FLAIR T1_w_contrast BRAIN_WWO_T1_POST t1tra_postFIL",
    "t2": "T2_space_sag AX_T2_POST T2W_GRASE t2_blade_tra T2_to_FLAIR",
    "flair": "T2_FLAIR_SPACE FLAIR_T2 t2_space_flair_sag T2FLAIR rFlair t2_tirm_darkfluid flair_space-T1w FLAIR_gad "
    "T2_FLAIR2MM",
    "t2star": "s1_T2_star T2*_tra COR_GRE_T2 T2WFFE t2_fl2d_tra_hemo",
    "dwi": "AXIAL_DIFFUSION T2-weighted_trace Ax_DWI_1000b",
    "adc": "ADC_map DWI_ADC Apparent_Diffusion_Coefficient_mm2s",
    "mask": "s1_t1_brain_mask T1_reg_mask",
    "seg": "s1_flair_lesion_mask tumor_mask lesionmask FLAIR_gt",
    "other": "s1_flair_wm_mask T1_map AXIAL_T1_SI_LOC t2_stir_cor dwi_b0 Exponential_Apparent_Diffusion_Coefficient "
    "T1_T2_ratio p1_uncertainty_flair mp2rage_INV2 swi_phase 3-pl_T2_FGRE",
    None: "patient1 subject2 test1 pat2 visit1 stroke_012 scan image_0000",
}


@pytest.mark.parametrize("contrast", NAMES)
def test_words(contrast):
    assert {name: read_name(name).contrast for name in NAMES[contrast].split()} == dict.fromkeys(
        NAMES[contrast].split(), contrast
    )


@pytest.mark.parametrize(
    ("name", "tr", "te", "more", "contrast"),
    [
        ("t2", 9, 0.1, {"InversionTime": 2.5}, "flair"),
        ("flair", 2, 0.02, {"InversionTime": 0.8}, "t1"),
        ("flair", 4, 0.1, {}, "t2"),
        ("flair", 11, 0.12, {}, "flair"),
        ("t2", 2.3, 0.003, {"InversionTime": 0.9}, "t1"),
        ("t1", 2.3, 0.003, {}, "t1"),
        ("t2", 3, 0.012, {}, "pd"),
        ("t2", 0.7, 0.02, {"ScanningSequence": "GR", "FlipAngle": 20}, "t2star"),
        ("t2", 4, 0.06, {"InversionTime": 0.2}, "other"),
        ("swi", 0.028, 0.02, {"ScanningSequence": "GR"}, "swi"),
        ("dwi", 6, 0.09, {}, "dwi"),
        ("dwi", 6, 0.09, {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "adc"),
        ("t1", 0.5, 0.01, {"ContrastBolusAgent": "Gadovist"}, "t1ce"),
        ("t1", 0.5, 0.01, {"ContrastBolusAgent": "NONE"}, "t1"),
        ("t1+c", 0.5, 0.01, {}, "t1ce"),
        ("", 0.5, 0.01, {}, "t1"),
        ("", 2, 0.03, {"ScanningSequence": "EP"}, "other"),
        ("t1", 0.5, 0.01, {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "other"),
    ],
)
def test_the_acquisition_outranks_the_name(name, tr, te, more, contrast):
    assert of_series({"SeriesDescription": name, "RepetitionTime": tr, "EchoTime": te} | more).contrast == contrast


@pytest.mark.parametrize(
    ("name", "contrast"),
    [
        ("t2/s1_flair.nii.gz", "flair"),
        ("Ax_T1_FSE_+C.mha", "t1ce"),
        ("sub-t2_ses-flair_T1w.nii", "t1"),
        ("sub-1_acq-gad_T1w.nii", "t1ce"),
        ("sub-1_ce-none_T1w.nii", "t1"),
        *((name, None) for name in ("t2/scan.nii", "PD_012.nii", "CT_3.nii", "CT1.nii", "P14_T1_FLAIR.nii")),
        *(
            (name, None)
            for name in (
                "p1_post_T1.nii",
                "t1_t2.nii",
                "flair_t1.nii",
                "t1_c.nii",
                "sub-t2.nii",
                "lesion_patient_3.nii",
            )
        ),
    ],
)
def test_only_what_is_sure_is_stated(name, contrast):
    assert stated_contrast(name) == contrast


def test_sidecars_series_and_images_state_contrasts(unseen, tmp_path):
    assert stated_contrast(like(unseen["t1"])) is None
    like(unseen["t1"]).to_filename(tmp_path / "t1.nii")
    (tmp_path / "t1.json").write_text(json.dumps({"ContrastBolusIngredient": "GADOLINIUM"}))
    assert stated_contrast(nib.load(tmp_path / "t1.nii")) == "t1ce"
    write_series(unseen["flair"], tmp_path / "t2", "flair")
    assert stated_contrast(tmp_path / "t2") == "flair"
